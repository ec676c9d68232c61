// Package shmem provides page-aligned memory that another process can map. On
// systems other than Linux it is ordinary heap memory, with no descriptor.
package shmem

import "os"

// RoundUp returns size as a whole number of pages.
func RoundUp(size int) int {
	page := os.Getpagesize()
	return (size + page - 1) &^ (page - 1)
}
