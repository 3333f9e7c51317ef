// Converts ellipsoidal to orthometric heights with a PROJ transformation.
#include "sources/gnss/geoid.hpp"

#include <proj.h>

#include <array>

#include "tropofit/error.hpp"

namespace tropofit::sources {
namespace {

using ProjObject = std::unique_ptr<PJ, PJ* (*)(PJ*)>;

[[noreturn]] void throw_missing_geoid_grid() {
  throw InputError(
      "PROJ has no EGM96 geoid grid, which is required to convert station heights to heights above sea level. Install "
      "the package proj-data, or run 'projsync --file us_nga_egm96_15.tif', and check PROJ_DATA");
}

}  // namespace

struct Geoid::Transformation {
  std::unique_ptr<PJ_CONTEXT, PJ_CONTEXT* (*)(PJ_CONTEXT*)> context{proj_context_create(), proj_context_destroy};
  ProjObject operation{nullptr, proj_destroy};
};

Geoid::Geoid() : transformation_(std::make_shared<Transformation>()) {
  PJ_CONTEXT* context = transformation_->context.get();
  proj_log_level(context, PJ_LOG_NONE);
  const ProjObject source_crs(proj_create(context, "EPSG:4979"), proj_destroy);
  const ProjObject target_crs(proj_create(context, "EPSG:4326+5773"), proj_destroy);
  // Exclude PROJ's "ballpark" fallback, which leaves heights unchanged.
  const std::array<const char*, 2> settings{"ALLOW_BALLPARK=NO", nullptr};
  if (source_crs && target_crs) {
    transformation_->operation.reset(
        proj_create_crs_to_crs_from_pj(context, source_crs.get(), target_crs.get(), nullptr, settings.data()));
  }
  // Verify that the grid is applied: the geoid's minimum, south of India, is over 100 m below the ellipsoid.
  if (!transformation_->operation || compute_orthometric_height({4.7, 78.8, 0}) < 100) throw_missing_geoid_grid();
}

double Geoid::compute_orthometric_height(const Position& position) const {
  const PJ_COORD coordinate =
      proj_coord(position.latitude, std::remainder(position.longitude, 360), position.height, HUGE_VAL);
  const double height = proj_trans(transformation_->operation.get(), PJ_FWD, coordinate).xyz.z;
  if (!std::isfinite(height)) throw_missing_geoid_grid();
  return height;
}

}  // namespace tropofit::sources
