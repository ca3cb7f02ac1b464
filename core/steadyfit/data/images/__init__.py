"""Archives of images in class folders."""
