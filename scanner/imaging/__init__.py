"""Decoding, faces, crops, hashes and conditions."""
