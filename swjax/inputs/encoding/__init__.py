"""From tables with text, dates and gaps to rows of numbers. All of it runs on the host."""
