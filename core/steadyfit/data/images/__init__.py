"""Read archives of images that have a folder for each class."""
