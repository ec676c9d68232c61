//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/verbena/verbena/verbs/driver"
)

// The character device.
const (
	nodeDir              = "/dev/infiniband/"
	nodeName             = "uverbs0"
	nodeMajor, nodeMinor = 231, 192
)

// describe asks the backend what it is, and writes that down as sysfs.
func (k *Kernel) describe() (err error) {
	hca, err := k.verbs.OpenContext()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.verbs.CloseContext(hca)) }()
	if k.attr, err = k.verbs.QueryDevice(hca); err != nil {
		return err
	}
	files := map[string]string{
		"node_type":       "1: CA",
		"node_guid":       guidText(k.attr.NodeGUID),
		"sys_image_guid":  guidText(k.attr.SystemImageGUID),
		"fw_ver":          k.attr.Firmware,
		"device/modalias": k.config.Modalias,
	}
	for port := uint8(1); port <= k.attr.Ports; port++ {
		if err := k.describePort(hca, port, files); err != nil {
			return err
		}
	}
	maps.Copy(files, k.config.Sysfs)
	for name, text := range files {
		err = errors.Join(err, k.writeSysfs("infiniband/"+k.config.Name+"/"+name, text))
	}
	return errors.Join(err,
		k.writeSysfs("infiniband_verbs/abi_version", "6"),
		k.writeSysfs("infiniband_verbs/"+nodeName+"/ibdev", k.config.Name),
		k.writeSysfs("infiniband_verbs/"+nodeName+"/dev", fmt.Sprintf("%d:%d", nodeMajor, nodeMinor)),
		k.writeSysfs("infiniband_verbs/"+nodeName+"/abi_version", fmt.Sprint(k.config.ABIVersion)))
}

func (k *Kernel) describePort(hca driver.Handle, port uint8, files map[string]string) error {
	attr, err := k.verbs.QueryPort(hca, port)
	if err != nil {
		return err
	}
	k.udpPort = attr.UDPPort
	gids, err := k.verbs.QueryGIDs(hca, port)
	if err != nil {
		return err
	}
	put := func(text, name string, args ...any) {
		files[fmt.Sprintf("ports/%d/", port)+fmt.Sprintf(name, args...)] = text
	}
	put(fmt.Sprintf("%d: %s", attr.State, strings.ToUpper(attr.State.String())), "state")
	put(fmt.Sprintf("%d: %v", attr.PhysicalState, attr.PhysicalState), "phys_state")
	put(attr.LinkLayer.String(), "link_layer")
	for i := range attr.GIDTableLen {
		put(netip.IPv6Unspecified().StringExpanded(), "gids/%d", i)
	}
	for _, entry := range gids {
		kind := "IB/RoCE v1"
		if entry.Type == driver.GIDRoCEv2 {
			kind = "RoCE v2"
		}
		put(netip.AddrFrom16(entry.GID).StringExpanded(), "gids/%d", entry.Index)
		put(kind, "gid_attrs/types/%d", entry.Index)
		put("lo", "gid_attrs/ndevs/%d", entry.Index)
	}
	for i := range attr.PKeyTableLen {
		pkey, err := k.verbs.QueryPKey(hca, port, i)
		if err != nil {
			return err
		}
		put(fmt.Sprintf("0x%04x", pkey), "pkeys/%d", i)
	}
	return nil
}

func (k *Kernel) writeSysfs(name, text string) error {
	path := filepath.Join(k.sysfs, "class", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text+"\n"), 0o600)
}

func (k *Kernel) unlist() error {
	return errors.Join(
		os.RemoveAll(filepath.Join(k.sysfs, "class", "infiniband", k.config.Name)),
		os.RemoveAll(filepath.Join(k.sysfs, "class", "infiniband_verbs", nodeName)))
}

func guidText(g driver.GUID) string {
	return fmt.Sprintf("%04x:%04x:%04x:%04x", uint16(g>>48), uint16(g>>32), uint16(g>>16), uint16(g))
}
