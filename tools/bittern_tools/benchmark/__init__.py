"""Speed, memory and accuracy, measured beside their baselines."""
