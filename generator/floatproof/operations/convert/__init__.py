"""Conversions from one scalar format to another."""
