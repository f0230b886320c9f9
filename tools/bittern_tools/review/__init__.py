"""`bittern serve`: health, activity and review in a browser."""
