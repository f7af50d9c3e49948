"""Random walks in a space where each alternative is a direction (Kvam, 2016)."""
