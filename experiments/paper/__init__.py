"""The experiments of Tran and Schreuder (2026)."""
