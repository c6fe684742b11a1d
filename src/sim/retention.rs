//! Retention
