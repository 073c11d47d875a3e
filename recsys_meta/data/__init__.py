"""What methods and serving read: datasets, histories, episodes and features."""
