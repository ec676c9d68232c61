//go:build !linux

package main

import "log"

func main() { log.Fatal("scale runs only on Linux") }
