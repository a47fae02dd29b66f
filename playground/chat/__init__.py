"""What a model's chat template tells us: how it wants its turns, and how it marks a thought."""
