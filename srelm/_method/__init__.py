"""The method, as functions on arrays and small frozen records."""
