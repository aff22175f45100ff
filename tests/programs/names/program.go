// In C, "main.cold" would be a part of main.
package main

var sink int

//go:noinline
func cold() { sink++ }

func main() { cold() }
