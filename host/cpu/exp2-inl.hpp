// Float vector types and a vectorised exp2. Highway includes this file once for each instruction set.
#if defined(TROPOFIT_CPU_EXP2_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROPOFIT_CPU_EXP2_INL
#undef TROPOFIT_CPU_EXP2_INL
#else
#define TROPOFIT_CPU_EXP2_INL
#endif

#include <hwy/highway.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace tropofit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatVector = hn::Vec<hn::ScalableTag<float>>;
/// The Highway tag that selects full-width float vectors.
inline constexpr hn::ScalableTag<float> kFloat;
inline constexpr int kLaneCount = hn::MaxLanes(kFloat);

/// Minimax polynomials for 2^f on [0, 1], highest power first. Their relative errors are 3e-6 and 1e-7.
inline constexpr std::array kCoarseExp2{0.0134266886F, 0.0522424672F, 0.241280208F, 0.693044844F, 1.0F};
inline constexpr std::array kFineExp2{0.00186713057F, 0.00901702925F, 0.0557999139F, 0.24016445F, 0.693151312F, 1.0F};

/// Returns 2^exponent, which is exactly 0 for minus infinity. Requires `exponent` < 127.
template <std::size_t TermCount>
HWY_INLINE FloatVector approximate_exp2(FloatVector exponent, const std::array<float, TermCount>& polynomial) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const FloatVector fraction{_mm512_reduce_ps(exponent.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
#else
  const FloatVector clamped = hn::Max(exponent, hn::Set(kFloat, -127));
  const FloatVector integer_part = hn::Floor(clamped);
  const FloatVector fraction = clamped - integer_part;
#endif
  FloatVector power = hn::Set(kFloat, polynomial[0]);
  for (std::size_t term = 1; term < TermCount; ++term) {
    power = hn::MulAdd(power, fraction, hn::Set(kFloat, polynomial[term]));
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return FloatVector{_mm512_maskz_scalef_ps(0xffff, power.raw, exponent.raw)};
#else
  const hn::RebindToSigned<decltype(kFloat)> int_tag;
  // Adding 1.5 * 2^23 moves the integer value to the low mantissa bits.
  const auto exponent_bits = hn::ShiftLeft<23>(hn::BitCast(int_tag, integer_part + hn::Set(kFloat, 0x1.8p23F)));
  return hn::BitCast(kFloat, hn::BitCast(int_tag, power) + exponent_bits);
#endif
}

}  // namespace tropofit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
