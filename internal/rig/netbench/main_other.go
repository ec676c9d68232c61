//go:build !linux

package main

import "log"

func main() { log.Fatal("netbench runs only on Linux") }
