"""The objects that users hold. They tie the stages together, and import each only when it is used."""
