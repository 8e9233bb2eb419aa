"""Printed lines: finding them in a picture, and erasing them from under the writing."""
