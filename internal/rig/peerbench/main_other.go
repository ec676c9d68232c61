//go:build !linux

package main

import "log"

func main() { log.Fatal("peerbench runs only on Linux") }
