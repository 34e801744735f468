"""Body proportions from pose estimates."""
