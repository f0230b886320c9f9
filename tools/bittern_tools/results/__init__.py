"""What deployments logged, as the tables that users analyse."""
