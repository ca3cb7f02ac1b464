"""What is done to rows before a model sees them: backbones, PCA and the other transforms, and augmentation."""
