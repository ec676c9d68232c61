// Package sysfstest writes sysfs trees for tests.
//
//	root := sysfstest.Write(t, sysfstest.RXE())
package sysfstest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Tree maps the path of each file to its text. A path that ends in a slash is
// a directory, which stands well for a file that fails to read.
type Tree map[string]string

// Port is the directory of the port in [RXE].
const Port = "class/infiniband/rxe0/ports/1/"

// RXE returns a healthy host with one Soft-RoCE device, rxe0 on eth0, whose GIDs
// are a link-local one and 192.0.2.2.
func RXE() Tree {
	return Tree{
		"class/infiniband_verbs/abi_version":         "6",
		"class/infiniband_verbs/uverbs0/ibdev":       "rxe0",
		"class/infiniband_verbs/uverbs0/dev":         "231:192",
		"class/infiniband_verbs/uverbs0/abi_version": "2",
		"class/infiniband_mad/abi_version":           "5",
		"class/misc/rdma_cm/abi_version":             "4",
		"class/infiniband/rxe0/node_type":            "1: CA",
		"class/infiniband/rxe0/node_guid":            "5054:00ff:fe12:3456",
		"class/infiniband/rxe0/parent":               "eth0",

		Port + "state":             "4: ACTIVE",
		Port + "phys_state":        "5: LinkUp",
		Port + "link_layer":        "Ethernet",
		Port + "pkeys/0":           "0xffff",
		Port + "gids/0":            "fe80:0000:0000:0000:5054:00ff:fe12:3456",
		Port + "gid_attrs/types/0": "RoCE v2",
		Port + "gid_attrs/ndevs/0": "eth0",
		Port + "gids/1":            "0000:0000:0000:0000:0000:ffff:c000:0202",
		Port + "gid_attrs/types/1": "RoCE v2",
		Port + "gid_attrs/ndevs/1": "eth0",
	}
}

// Delete removes every path that starts with prefix.
func (tree Tree) Delete(prefix string) {
	for name := range tree {
		if strings.HasPrefix(name, prefix) {
			delete(tree, name)
		}
	}
}

// Write makes the tree in a directory that lasts for the test, and returns it.
func Write(t testing.TB, tree Tree) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range tree {
		dir, file := filepath.Split(name)
		err := os.MkdirAll(filepath.Join(root, dir), 0o750)
		if err == nil && file != "" {
			err = os.WriteFile(filepath.Join(root, name), []byte(text+"\n"), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}
