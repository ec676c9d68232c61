package mad

import (
	"fmt"
	"strings"

	"github.com/verbena/verbena/internal/names"
)

// Class is a management class.
type Class uint8

// The classes. Those from 0x09 to 0x0f, and from 0x30 to 0x4f, are vendors'.
const (
	ClassSubnet         Class = 0x01 // LID-routed subnet management
	ClassSubnetAdmin    Class = 0x03 // its version is 2
	ClassPerformance    Class = 0x04
	ClassBaseboard      Class = 0x05
	ClassDevice         Class = 0x06
	ClassCommunication  Class = 0x07
	ClassSNMP           Class = 0x08
	ClassDeviceAdmin    Class = 0x10
	ClassBootInfo       Class = 0x12
	ClassCongestion     Class = 0x21
	ClassSubnetDirected Class = 0x81 // directed-route subnet management
)

var classNames = map[Class]string{
	ClassSubnet: "Subn", ClassSubnetAdmin: "SubnAdm", ClassPerformance: "Perf", ClassBaseboard: "BM",
	ClassDevice: "DevMgt", ClassCommunication: "ComMgt", ClassSNMP: "SNMP", ClassDeviceAdmin: "DevAdm",
	ClassBootInfo: "BIS", ClassCongestion: "CC", ClassSubnetDirected: "SubnDirected",
}

func (c Class) String() string { return names.Of(c, "Class", classNames) }

// bound returns the class under which c is bound and its handlers are found.
func (c Class) bound() Class {
	if c == ClassSubnetDirected {
		return ClassSubnet
	}
	return c
}

func (c Class) hasVendorKey() bool { return c >= 0x09 && c <= 0x0f }
func (c Class) hasOUI() bool       { return c >= 0x30 && c <= 0x4f }

func (c Class) hasRMPP() bool {
	return c == ClassSubnetAdmin || c == ClassDevice || c == ClassDeviceAdmin || c == ClassBootInfo || c.hasOUI()
}

// payload returns where the data of a datagram starts, and its length.
func (c Class) payload() (offset, size int) {
	switch {
	case c.bound() == ClassSubnet:
		return 64, 64
	case c == ClassSubnetAdmin:
		offset = 56
	case c.hasOUI():
		offset = 40
	case c.hasVendorKey():
		offset = 32
	case c == ClassPerformance || c.hasRMPP():
		offset = 64
	default:
		offset = headerSize
	}
	return offset, Size - offset
}

// Method is the operation of a datagram, with its response bit.
type Method uint8

// The methods. From MethodGetTable on they are subnet administration's.
const (
	MethodGet          Method = 0x01
	MethodSet          Method = 0x02
	MethodSend         Method = 0x03
	MethodTrap         Method = 0x05
	MethodReport       Method = 0x06
	MethodTrapRepress  Method = 0x07
	MethodGetResp      Method = 0x81
	MethodReportResp   Method = 0x86
	MethodGetTable     Method = 0x12
	MethodDelete       Method = 0x15
	MethodGetTableResp Method = 0x92
	MethodDeleteResp   Method = 0x95

	responseBit Method = 0x80
)

var methodNames = map[Method]string{
	MethodGet: "Get", MethodSet: "Set", MethodSend: "Send", MethodTrap: "Trap", MethodReport: "Report",
	MethodTrapRepress: "TrapRepress", MethodGetResp: "GetResp", MethodReportResp: "ReportResp",
	MethodGetTable: "GetTable", MethodDelete: "Delete", MethodGetTableResp: "GetTableResp", MethodDeleteResp: "DeleteResp",
}

func (m Method) String() string { return names.Of(m, "Method", methodNames) }

// IsResponse reports whether the method answers a request.
func (m Method) IsResponse() bool { return m&responseBit != 0 || m == MethodTrapRepress }

func (m Method) isAnswered() bool { return !m.IsResponse() && m != MethodSend }

func (m Method) response() Method {
	switch m {
	case MethodSet:
		return MethodGetResp
	case MethodTrap:
		return MethodTrapRepress
	default:
		return m | responseBit
	}
}

// AttrID names an attribute within its class.
type AttrID uint16

// The attributes.
const (
	AttrClassPortInfo AttrID = 0x0001 // of every class but subnet management
	AttrNotice        AttrID = 0x0002

	AttrNodeDescription AttrID = 0x0010 // of subnet management
	AttrNodeInfo        AttrID = 0x0011
	AttrSwitchInfo      AttrID = 0x0012
	AttrPortInfo        AttrID = 0x0015

	AttrNodeRecord AttrID = 0x0011 // of subnet administration
	AttrPathRecord AttrID = 0x0035

	AttrPortCounters         AttrID = 0x0012 // of performance management
	AttrPortCountersExtended AttrID = 0x001d
)

func (a AttrID) String() string { return fmt.Sprintf("%#04x", uint16(a)) }

// Status is the outcome that an answer reports, without the direction bit of a
// directed route. One that is not zero is an error, for errors.Is and errors.As.
type Status uint16 //nolint:errname // the specification's name, as with syscall.Errno

// The statuses of every class, and then those of subnet administration.
const (
	StatusBusy                 Status = 0x0001
	StatusRedirect             Status = 0x0002
	StatusBadVersion           Status = 0x0004
	StatusUnsupportedMethod    Status = 0x0008
	StatusUnsupportedAttribute Status = 0x000c
	StatusInvalidValue         Status = 0x001c

	StatusNoResources            Status = 0x0100
	StatusRequestInvalid         Status = 0x0200
	StatusNoRecords              Status = 0x0300
	StatusTooManyRecords         Status = 0x0400
	StatusInvalidGID             Status = 0x0500
	StatusInsufficientComponents Status = 0x0600
	StatusRequestDenied          Status = 0x0700

	statusMask Status = 0x7fff
)

var statusNames = map[Status]string{
	StatusBusy: "busy", StatusRedirect: "redirect required", StatusBadVersion: "class version not supported",
	StatusUnsupportedMethod: "method not supported", StatusUnsupportedAttribute: "method and attribute not supported",
	StatusInvalidValue: "invalid value in the attribute or its modifier",
	StatusNoResources:  "no resources", StatusRequestInvalid: "request invalid", StatusNoRecords: "no records",
	StatusTooManyRecords: "too many records", StatusInvalidGID: "invalid GID",
	StatusInsufficientComponents: "insufficient components", StatusRequestDenied: "request denied",
}

// Error returns the number and its meaning. The upper byte is read as subnet
// administration defines it.
func (s Status) Error() string {
	var parts []string
	for _, field := range []Status{0x0001, 0x0002, 0x001c, 0x7f00} {
		if name, ok := statusNames[s&field]; ok {
			parts = append(parts, name)
		}
	}
	if parts == nil {
		return fmt.Sprintf("status %#04x", uint16(s))
	}
	return fmt.Sprintf("status %#04x (%s)", uint16(s), strings.Join(parts, ", "))
}
