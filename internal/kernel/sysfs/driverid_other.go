//go:build !linux

package sysfs

func (Device) askDriverID() (id uint32, ok bool) { return 0, false }
