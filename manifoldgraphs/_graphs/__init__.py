"""The NetworkX edge: conversion, annotations, builders and files."""
