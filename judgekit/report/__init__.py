"""HTML reports, exports, contact sheets, the model sheet and the rating app."""
