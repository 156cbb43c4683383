"""Obligations, proof trees and the rules that close their leaves."""
