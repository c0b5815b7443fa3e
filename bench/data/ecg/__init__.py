"""From raw ECG records to rows."""
