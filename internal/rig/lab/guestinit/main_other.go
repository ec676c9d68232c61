//go:build !linux

package main

import "log"

func main() { log.Fatal("guestinit runs only on Linux") }
