//go:build !amd64

package dma

const canFold = false

func (c CRC) foldCopy(dst, src []byte) CRC { return c.copyThenAdd(dst, src) }
