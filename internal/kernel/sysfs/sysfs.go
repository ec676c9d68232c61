// Package sysfs reads what the kernel says of its RDMA devices without opening
// them. Like libibverbs, it takes the root of the tree from $SYSFS_PATH.
//
//	devices, err := sysfs.Devices(sysfs.Root())
package sysfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const defaultRoot = "/sys"

// Root returns where sysfs is. A set-user-ID or set-group-ID program does not
// let its caller choose.
func Root() string {
	if root := os.Getenv("SYSFS_PATH"); root != "" && os.Getuid() == os.Geteuid() && os.Getgid() == os.Getegid() {
		return filepath.Clean(root)
	}
	return defaultRoot
}

// Device is an RDMA device of the kernel. What sysfs does not say is zero.
type Device struct {
	Name     string // "mlx5_0"
	Path     string // ROOT/class/infiniband/NAME
	GUID     uint64 // the node GUID
	NodeType int
	Modalias string // of the parent device: "pci:v000015B3d00001017..."

	Uverbs       string // "uverbs0"; empty if ib_uverbs does not serve the device
	UverbsPath   string // ROOT/class/infiniband_verbs/uverbs0
	ABIVersion   int    // of the driver's private commands
	Major, Minor uint32 // of the character device

	root      string
	hasParent bool
}

// Values of [Device.NodeType].
const (
	NodeCA   = 1 // a channel adapter, InfiniBand or RoCE
	NodeRNIC = 4 // iWARP
)

// Devices lists the devices that this network namespace sees, by name. A
// kernel without RDMA has none, which is no error.
func Devices(root string) ([]Device, error) {
	names, err := list(filepath.Join(root, "class", "infiniband"))
	if err != nil {
		return nil, err
	}
	class := filepath.Join(root, "class", "infiniband_verbs")
	nodes, err := list(class)
	if err != nil {
		return nil, err
	}
	nodeOf := map[string]string{}
	for _, node := range nodes {
		nodeOf[text(class, node, "ibdev")] = node
	}
	devices := make([]Device, len(names))
	for i, name := range names {
		d := Device{Name: name, Path: filepath.Join(root, "class", "infiniband", name), Uverbs: nodeOf[name], root: root}
		d.GUID, _ = strconv.ParseUint(strings.ReplaceAll(d.Attr("node_guid"), ":", ""), 16, 64)
		d.NodeType = number(d.Attr("node_type"))
		d.Modalias = d.Attr("device/modalias")
		_, err := os.Lstat(filepath.Join(d.Path, "parent"))
		d.hasParent = err == nil
		if d.Uverbs != "" {
			d.UverbsPath = filepath.Join(class, d.Uverbs)
			d.ABIVersion = number(text(d.UverbsPath, "abi_version"))
			_, _ = fmt.Sscanf(text(d.UverbsPath, "dev"), "%d:%d", &d.Major, &d.Minor) // opening checks the numbers
		}
		devices[i] = d
	}
	return devices, nil
}

// Unlisted returns a device that is not in the tree, and so has no uverbs node.
func Unlisted(root, name string, nodeType int) Device {
	return Device{Name: name, Path: filepath.Join(root, "class", "infiniband", name), NodeType: nodeType, root: root}
}

// CoreABIVersion returns the ABI version of ib_uverbs, or 0 if it is not loaded.
func CoreABIVersion(root string) int {
	return number(text(root, "class", "infiniband_verbs", "abi_version"))
}

// Root returns the root of the tree in which the device was found.
func (d Device) Root() string { return d.root }

// Node returns the path of the device's character device.
func (d Device) Node() string { return "/dev/infiniband/" + d.Uverbs }

// Attr returns the text of a file below [Device.Path], or "" if it cannot be read.
func (d Device) Attr(name string) string { return text(d.Path, name) }

// PCI returns the IDs of the device's PCI function, or zeros.
func (d Device) PCI() (vendor, device uint32) {
	if _, err := fmt.Sscanf(d.Modalias, "pci:v%08Xd%08X", &vendor, &device); err != nil {
		return 0, 0
	}
	return vendor, device
}

// KernelDriver returns the name of the driver of the parent device, such as
// "mlx5_core", or "".
func (d Device) KernelDriver() string {
	target, err := os.Readlink(filepath.Join(d.Path, "device", "driver"))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// IsRXE reports whether this is a device of rdma_rxe. Its owner chooses the
// name, but no other channel adapter names a parent network interface.
func (d Device) IsRXE() bool {
	return d.hasParent && d.NodeType == NodeCA
}

// IsMLX5 reports whether this is a device of mlx5_ib. It goes by the kernel's
// driver, which also covers subfunctions and cards yet to come. Where sysfs does
// not name that, it goes by the PCI identity.
func (d Device) IsMLX5() bool {
	if name := d.KernelDriver(); name != "" {
		return strings.HasPrefix(name, "mlx5_core")
	}
	const mellanox, connectX4, lastConnectX, blueField, lastBlueField = 0x15b3, 0x1013, 0x10ff, 0xa2d2, 0xa2ff
	vendor, id := d.PCI()
	return vendor == mellanox && (connectX4 <= id && id <= lastConnectX || blueField <= id && id <= lastBlueField)
}

// Ports returns the numbers of the device's ports, in order.
func (d Device) Ports() []int { return numbered(filepath.Join(d.Path, "ports")) }

// PortAttr returns the text of a file of a port, or "" if it cannot be read.
func (d Device) PortAttr(port int, name string) string { return text(d.portPath(port), name) }

func (d Device) portPath(port int) string { return filepath.Join(d.Path, "ports", strconv.Itoa(port)) }

// list returns the names in a directory, and none if there is no such directory.
func list(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

// numbered returns the names in a directory that are numbers, in order.
func numbered(dir string) []int {
	names, _ := list(dir)
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && n >= 0 {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// read takes a third of the system calls of os.ReadFile, which counts for a
// table of a thousand GIDs. The kernel gives an attribute in one piece.
func read(path ...string) (string, error) {
	name := filepath.Join(path...)
	fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer syscall.Close(fd) //nolint:errcheck // nothing was written
	var page [4096]byte
	n, err := syscall.Read(fd, page[:])
	if err != nil {
		return "", &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return strings.TrimSpace(string(page[:n])), nil
}

func text(path ...string) string {
	s, _ := read(path...)
	return s
}

// number reads "6" and "4: ACTIVE". Anything else is 0.
func number(s string) int {
	s, _, _ = strings.Cut(s, ":")
	n, _ := strconv.Atoi(s)
	return n
}
