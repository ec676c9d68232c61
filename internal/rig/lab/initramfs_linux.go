package lab

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// writeInitramfs packs the guest's first process and the kernel's boot modules.
func writeInitramfs(path, init string, kernel KernelFiles) error {
	var a archive
	program, err := os.ReadFile(init)
	if err != nil {
		return err
	}
	a.add("init", syscall.S_IFREG|0o755, program)
	a.add("modules", syscall.S_IFDIR|0o755, nil)
	modules, err := os.ReadDir(kernel.moduleDir())
	if err != nil {
		return err
	}
	for _, m := range modules {
		image, err := os.ReadFile(filepath.Join(kernel.moduleDir(), m.Name()))
		if err != nil {
			return err
		}
		a.add("modules/"+m.Name(), syscall.S_IFREG|0o644, image)
	}
	a.add("TRAILER!!!", 0, nil)
	return os.WriteFile(path, a.Bytes(), 0o644)
}

// An archive is in cpio's "newc" format.
type archive struct{ bytes.Buffer }

func (a *archive) add(name string, mode int, data []byte) {
	a.WriteString("070701")
	// Inode, mode, user, group, links, time, size, four device numbers, the
	// name's size and a checksum.
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(a, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}
