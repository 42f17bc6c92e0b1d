"""The one loop that turns models, a sample and folds into errors."""
