"""Pretrained networks, and where they are cut into a frozen trunk and a trained tail."""
