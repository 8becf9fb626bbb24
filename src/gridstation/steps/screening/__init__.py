"""The first look at a bead: is there enough here to build?"""
