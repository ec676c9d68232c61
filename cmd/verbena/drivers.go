package main

// The drivers that the command knows. Each registers itself when imported.
import (
// One blank import for each driver.
)
