"""What people read and look at: console, TensorBoard, plots, pages and video."""
