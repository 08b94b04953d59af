"""Programs that tests run in a fresh process. Each prints its findings as JSON."""
