"""Policies and the rules that update them."""
