"""Chooses the builds of torch and llama.cpp that fit this machine, and installs the second."""
