"""What a report says of each head or label, besides what it says of any table."""
