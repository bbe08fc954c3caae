"""Train a PyTorch classifier with the sample_weights.csv that ``ifef mitigate`` writes."""

import csv
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps


class WeightedPhotos(torch.utils.data.Dataset):
    """Yields (image, class index, weight). Put your own transform in place of the resize."""

    def __init__(self, table, classes, side=224):
        with Path(table).open(encoding="utf-8", newline="") as file:
            self.rows = list(csv.DictReader(file))
        self.classes, self.side = list(classes), side

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]
        with Image.open(row["path"]) as photo:
            image = ImageOps.exif_transpose(photo).convert("RGB").resize((self.side, self.side))
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255
        return pixels, self.classes.index(row["label"]), np.float32(row["weight"])


def train(model, photos, *, epochs=5, learning_rate=1e-3):
    """Fit a model that returns logits."""
    optimizer = torch.optim.Adam(model.parameters(), learning_rate)
    model.train()
    for _ in range(epochs):
        for images, labels, weights in torch.utils.data.DataLoader(photos, 64, shuffle=True):
            losses = torch.nn.functional.cross_entropy(model(images), labels, reduction="none")
            optimizer.zero_grad()
            (weights * losses).mean().backward()
            optimizer.step()
