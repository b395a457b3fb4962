"""What each command does: the only code beside the stages that chooses paths or prints."""
