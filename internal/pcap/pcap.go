// Package pcap writes and reads the classic capture file format, little-endian
// with microsecond times. The userspace device writes it, and so cannot use a
// library: it links nothing from outside but uuid and x/sys.
package pcap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

const (
	magic                  = 0xa1b2c3d4
	fileHeader, recordHead = 24, 16
	linkEthernet, linkRaw  = 1, 101
	ethernetLen            = 14
)

var le = binary.LittleEndian

// AppendHeader appends the start of a file of IP packets.
func AppendHeader(b []byte) []byte {
	for _, word := range []uint32{magic, 4<<16 | 2, 0, 0, 1<<16 - 1, linkRaw} {
		b = le.AppendUint32(b, word)
	}
	return b
}

// AppendPacket appends the record of an IP packet.
func AppendPacket(b []byte, at time.Time, packet []byte) []byte {
	for _, word := range [...]int64{at.Unix(), int64(at.Nanosecond() / 1000), int64(len(packet)), int64(len(packet))} {
		b = le.AppendUint32(b, uint32(word))
	}
	return append(b, packet...)
}

// Packets returns the packets of a capture, without their Ethernet headers.
func Packets(file []byte) ([][]byte, error) {
	if len(file) < fileHeader || le.Uint32(file) != magic {
		return nil, errors.New("not a little-endian pcap file")
	}
	skip, known := map[uint32]int{linkEthernet: ethernetLen, linkRaw: 0}[le.Uint32(file[20:])]
	if !known {
		return nil, fmt.Errorf("link type %d is neither Ethernet nor IP", le.Uint32(file[20:]))
	}
	var packets [][]byte
	for rest := file[fileHeader:]; len(rest) > 0; {
		if len(rest) < recordHead {
			return packets, errors.New("the last record is cut short")
		}
		size := int(le.Uint32(rest[8:]))
		if rest = rest[recordHead:]; size < skip || size > len(rest) {
			return packets, fmt.Errorf("record %d is cut short", len(packets)+1)
		}
		packets, rest = append(packets, rest[skip:size]), rest[size:]
	}
	return packets, nil
}
