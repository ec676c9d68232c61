version: 1
waivers:
