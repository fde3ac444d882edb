// The C library's functions differ between platforms in the last bit, which could move a crop by a
// pixel. These series do not. Saved runs resume through them, so their results must never change.
#pragma once

namespace turboloader::portable {

double log(double x);
double exp(double x);

// sin(pi * x), which is exact where x is a multiple of 1/2.
double sin_pi(double x);
inline double sin_degrees(double angle) { return sin_pi(angle / 180); }
inline double cos_degrees(double angle) { return sin_pi(angle / 180 + 0.5); }

}  // namespace turboloader::portable
