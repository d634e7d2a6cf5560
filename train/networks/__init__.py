"""Training, prediction and explanation for networks that read cached images."""
