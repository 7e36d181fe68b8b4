"""What each kind of side information asks of the field, as polynomial conditions on sets."""
