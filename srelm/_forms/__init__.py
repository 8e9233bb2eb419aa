"""Finding and reading handwritten digits in pictures of forms."""
