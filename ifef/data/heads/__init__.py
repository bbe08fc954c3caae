"""What users say of a model's heads and labels, and the labels that their tables give."""
