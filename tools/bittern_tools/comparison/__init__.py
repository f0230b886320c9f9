"""`bittern compare`: published classifiers, trained on the user's data, beside their model."""
